using System.Linq;
using UnityEditor;
using UnityEditor.Build.Reporting;
using UnityEditor.SceneManagement;
using UnityEngine;

namespace MLAgentsTransfer.Editor
{
    public static class HeadlessBuild
    {
        /// <summary>
        /// For -executeMethod. Builds a start-up scene and the project's enabled scenes to --build-path.
        /// With --server the build needs no display, and its cameras see nothing.
        /// </summary>
        public static void Linux()
        {
            var startup = AssetDatabase.GenerateUniqueAssetPath("Assets/TransferStartup.unity");
            var scene = EditorSceneManager.NewScene(NewSceneSetup.EmptyScene, NewSceneMode.Single);
            new GameObject("Startup").AddComponent<TransferStartup>();
            // A build drops the components and the material that no scene refers to.
            GameObject.CreatePrimitive(PrimitiveType.Cube).SetActive(false);
            GameObject.CreatePrimitive(PrimitiveType.Sphere).SetActive(false);
            EditorSceneManager.SaveScene(scene, startup);

            var subtarget = CommandLine.Has("--server") ? StandaloneBuildSubtarget.Server : StandaloneBuildSubtarget.Player;
            var options = new BuildPlayerOptions
            {
                scenes = EditorBuildSettings.scenes.Where(item => item.enabled).Select(item => item.path).Prepend(startup).ToArray(),
                locationPathName = CommandLine.Value("--build-path") ?? "Builds/Linux/Scenes.x86_64",
                target = BuildTarget.StandaloneLinux64,
                subtarget = (int)subtarget,
            };
            BuildResult result;
            try
            {
                result = BuildPipeline.BuildPlayer(options).summary.result;
            }
            finally
            {
                AssetDatabase.DeleteAsset(startup);
            }
            EditorApplication.Exit(result == BuildResult.Succeeded ? 0 : 1);
        }
    }
}
